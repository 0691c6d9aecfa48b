from cxr_triage.accounts.pages import account, admin, audit, sign_in
from cxr_triage.accounts.sso import endpoints as sso

ROUTERS = [sign_in.router, sso.router, account.router, admin.router, audit.router]
