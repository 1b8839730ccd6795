"""One workspace host in front of a served sandbox for each identity, with GitHub's OIDC and the token exchange."""

import json
import secrets
from urllib.parse import parse_qsl

from tests.support.loopback import Loopback
from tests.support.relay import Request

WAREHOUSE = "0123456789abcdef"


def _web_token():
    return f"eyJ{secrets.token_hex(8)}.{secrets.token_hex(8)}.{secrets.token_hex(8)}"


class Federation(Loopback):
    def __init__(self):
        super().__init__()
        self.lifetime = 3600
        self.statements = []  # (client id, statement)
        self.exchanges = []  # client ids
        self._policies = {}
        self._jobs, self._id_tokens, self._access_tokens = {}, {}, {}

    @property
    def secrets(self):
        return [*self._jobs, *self._id_tokens, *self._access_tokens]

    def trust(self, client_id, subject, host, token, warehouse_id):
        """Jobs with that OIDC subject may sign in as the client, whose sandbox is served at `host`."""
        self._policies[client_id] = ({subject}, host, token, warehouse_id)

    def also_trust(self, client_id, subject):
        """A further policy of the same client."""
        self._policies[client_id][0].add(subject)

    def variables(self, subject):
        """What a job with `id-token: write` is given."""
        token = secrets.token_hex(16)
        self._jobs[token] = subject
        return {"ACTIONS_ID_TOKEN_REQUEST_URL": f"{self.host}/id-token?v=2", "ACTIONS_ID_TOKEN_REQUEST_TOKEN": token}

    def revoke_jobs(self):
        self._jobs.clear()

    def answer(self, call):
        if call.path == "/.well-known/databricks-config":
            return 200, {"oidc_endpoint": f"{self.host}/oidc"}
        if call.path == "/oidc/.well-known/oauth-authorization-server":
            return 200, dict.fromkeys(("authorization_endpoint", "token_endpoint"), f"{self.host}/oidc/v1/token")
        if call.path == "/id-token" and call.token in self._jobs:
            self._id_tokens[token := _web_token()] = self._jobs[call.token]
            return 200, {"value": token}
        if call.path == "/oidc/v1/token":
            return self._exchange(dict(parse_qsl(call.raw.decode())))
        if call.token not in self._access_tokens:
            return 401, {"error_code": "UNAUTHENTICATED", "message": "Invalid access token."}
        client_id = self._access_tokens[call.token]
        _, host, token, warehouse_id = self._policies[client_id]
        body = call.json
        if body and body.get("warehouse_id") == WAREHOUSE:  # each served sandbox has an id of its own
            body["warehouse_id"] = warehouse_id
        request = Request(call.method, call.target, body, {"Authorization": f"Bearer {token}"}, host)
        if request.is_write:
            self.statements.append((client_id, request.statement))
        return request.forward()

    def _exchange(self, form):
        client_id, subject = form["client_id"], form["subject_token"]
        if self._id_tokens.get(subject) not in self._policies[client_id][0]:
            return 401, {"error": "invalid_grant", "error_description": f"No policy matches {json.dumps(form)}"}
        self.exchanges.append(client_id)
        self._access_tokens[token := _web_token()] = client_id
        return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.lifetime}
