"""How the service and the model are doing at this site.

No page counts cases. `marks` says what each case and review adds to the tallies, `tallies` keeps
them as the record grows, and `figures`, `agreement` and `drift` turn their sums into the answer.
"""
