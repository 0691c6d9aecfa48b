"""A strict OpenID provider that signs in whoever `claims` describes, and can be made to err."""

import base64
import hashlib
import secrets
import time
from urllib.parse import urlencode

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, RedirectResponse
from joserfc import jwt
from joserfc.jwk import ECKey, KeySet

CLIENT_ID, CLIENT_SECRET = "cxr", "client-secret"


def new_key():
    return ECKey.generate_key("P-256", auto_kid=True)


class LocalProvider:
    def __init__(self):
        self.url = None
        self.claims = {"sub": "s-1", "name": "Reader Sso", "groups": ["staff", "readers"]}
        self.metadata = {}
        self.key = new_key()
        self.sign = lambda claims: jwt.encode({"alg": "ES256"}, claims, KeySet([self.key]))
        self.asked = []
        self._grants = {}
        self.app = FastAPI()
        self.app.get("/.well-known/openid-configuration")(self._describe)
        self.app.get("/keys")(lambda: KeySet([self.key]).as_dict(private=False))
        self.app.get("/authorize")(self._authorize)
        self.app.post("/token")(self._redeem)

    def _describe(self):
        return {
            "issuer": self.url,
            "authorization_endpoint": f"{self.url}/authorize",
            "token_endpoint": f"{self.url}/token",
            "jwks_uri": f"{self.url}/keys",
        } | self.metadata

    def _authorize(self, request: Request):
        asked = dict(request.query_params)
        assert (asked["response_type"], asked["code_challenge_method"]) == ("code", "S256")
        assert "openid" in asked["scope"].split()
        self.asked.append(asked)
        self._grants[code := secrets.token_hex()] = asked
        answer = urlencode({"code": code, "state": asked["state"]})
        return RedirectResponse(f"{asked['redirect_uri']}?{answer}")

    async def _redeem(self, request: Request):
        form = await request.form()
        if "token_endpoint_auth_methods_supported" in self.metadata:
            client = f"{form.get('client_id')}:{form.get('client_secret')}"
        else:
            client = base64.b64decode(request.headers["Authorization"].split()[1]).decode()
        if client != f"{CLIENT_ID}:{CLIENT_SECRET}":
            return JSONResponse({"error": "invalid_client"}, 401)
        asked = self._grants.pop(form["code"], {})
        digest = hashlib.sha256(form["code_verifier"].encode()).digest()
        proof = (base64.urlsafe_b64encode(digest).decode().rstrip("="), form["redirect_uri"])
        if proof != (asked.get("code_challenge"), asked.get("redirect_uri")):
            return JSONResponse({"error": "invalid_grant"}, 400)
        moment = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": moment, "exp": moment + 60}
        claims |= {"nonce": asked["nonce"]} | self.claims
        token = self.sign({name: value for name, value in claims.items() if value is not None})
        return {"access_token": "unused", "token_type": "Bearer", "id_token": token}
