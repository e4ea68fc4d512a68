"""An OpenID Connect provider that signs in whoever it is told to, and can be made to misbehave."""

import base64
import hashlib
import secrets
import time

from aiohttp import web
from joserfc import jwt
from joserfc.jwk import RSAKey
from yarl import URL

from support.local_server import LocalServer

CLIENT_ID, CLIENT_SECRET = "signoff-console", "made-up-client-secret"


class LocalProvider(LocalServer):
    def __init__(self):
        super().__init__()
        self.url = f"http://localhost:{self.port}"  # to a browser, another site than the console's 127.0.0.1
        self.key, self._codes = RSAKey.generate_key(2048, {"kid": "first"}), {}
        self.will_sign_in("ada@example.com", ["finance"])

    def will_sign_in(self, email, groups, *, signed_with=None, userinfo=None, **claims):
        self._claims = {"sub": f"id of {email}", "email": email, "email_verified": True, "groups": groups} | claims
        self._signed_with, self._userinfo = signed_with or self.key, userinfo or {}

    def settings(self, **more):
        return {"issuer": self.url, "client_id": CLIENT_ID, "client_secret": CLIENT_SECRET} | more

    def application(self):
        app = web.Application()
        app.add_routes([web.get("/.well-known/openid-configuration", self._describe), web.get("/keys", self._keys)])
        app.add_routes([web.get("/authorize", self._authorize), web.post("/token", self._token)])
        app.add_routes([web.get("/userinfo", self._more)])
        return app

    async def _describe(self, _):
        paths = {"authorization_endpoint": "authorize", "token_endpoint": "token", "jwks_uri": "keys"}
        urls = {name: f"{self.url}/{path}" for name, path in (paths | {"userinfo_endpoint": "userinfo"}).items()}
        return web.json_response({"issuer": self.url, "id_token_signing_alg_values_supported": ["RS256"]} | urls)

    async def _keys(self, _):
        return web.json_response({"keys": [self.key.as_dict(private=False)]})

    async def _authorize(self, request):
        asked = self._codes[code := secrets.token_hex(8)] = dict(request.query)
        assert (asked["client_id"], asked["response_type"]) == (CLIENT_ID, "code") and "openid" in asked["scope"]
        back = URL(asked["redirect_uri"]).with_query(code=code, state=asked["state"])
        return web.Response(text=f'<a href="{back}">Allow</a>', content_type="text/html", headers={"Back": str(back)})

    async def _token(self, request):
        form = await request.post()
        if base64.b64decode(request.headers["Authorization"].split()[1]).decode() != f"{CLIENT_ID}:{CLIENT_SECRET}":
            return web.json_response({"error": "invalid_client"}, status=401)
        asked = self._codes.pop(form["code"], {})
        proof = base64.urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        if (asked.get("code_challenge"), asked.get("redirect_uri")) != (proof, form["redirect_uri"]):
            return web.json_response({"error": "invalid_grant"}, status=400)
        now = int(time.time())
        claims = {"iss": self.url, "aud": CLIENT_ID, "iat": now, "exp": now + 300, "nonce": asked["nonce"]}
        claims = {name: value for name, value in (claims | self._claims).items() if value is not None}
        token = jwt.encode({"alg": "RS256", "kid": self._signed_with.kid}, claims, self._signed_with)
        return web.json_response({"access_token": secrets.token_hex(8), "token_type": "Bearer", "id_token": token})

    async def _more(self, _):
        return web.json_response({"sub": self._claims["sub"]} | self._userinfo)
