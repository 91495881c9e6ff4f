"""Mocks of the two makers' APIs. Each has its agent run COMMANDS, one a turn, and then stop."""

import json

from api import Handler

DONE = "the script is done"
REFRESHED = "sk-dummy-refreshed"


class Scripted(Handler):
    def stream(self, *events):
        text = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.answer(text.encode(), Content_Type="text/event-stream")

    def next_command(self, results):
        """None when there are no more."""
        self.server.results = results or self.server.results
        return (self.server.commands[len(results) :] or [None])[0]


class Anthropic(Scripted):
    def on_v1(self):
        if self.path == "/v1/oauth/token":
            tokens = {"access_token": REFRESHED, "refresh_token": "second", "expires_in": 28800}
            return self.answer(json.dumps({**tokens, "scope": "user:inference"}).encode())
        if self.path.split("?")[0] != "/v1/messages":
            return self.answer(b"{}", 200 if self.path.endswith("/hello") else 404)
        asked = json.loads(self.body)
        blocks = [block for turn in asked["messages"] if isinstance(turn["content"], list) for block in turn["content"]]
        results = [json.dumps(block) for block in blocks if block["type"] == "tool_result"]
        command = self.next_command(results) if any(t["name"] == "Bash" for t in asked.get("tools", [])) else None
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": DONE}
        if command:
            name, given = ("Bash", {"command": command}) if isinstance(command, str) else command
            block = {"type": "tool_use", "id": f"toolu_{len(results)}", "name": name, "input": {}}
            delta = {"type": "input_json_delta", "partial_json": json.dumps(given)}
        usage = {"input_tokens": 1, "output_tokens": 1}
        message = {"id": f"msg_{len(results)}", "role": "assistant", "model": asked["model"], "content": []}
        self.stream(
            {"type": "message_start", "message": {**message, "type": "message", "usage": usage}},
            {"type": "content_block_start", "index": 0, "content_block": block},
            {"type": "content_block_delta", "index": 0, "delta": delta},
            {"type": "content_block_stop", "index": 0},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use" if command else "end_turn"}, "usage": usage},
            {"type": "message_stop"},
        )


class OpenAi(Scripted):
    def on_v1(self):
        if self.command != "POST" or self.path != "/v1/responses":
            return self.answer(b"{}", 404)
        results = [
            json.dumps(item) for item in json.loads(self.body)["input"] if item.get("type", "").endswith("_output")
        ]
        item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": DONE}]}
        # On a terminal, a second conversation asks for a title, in a set format.
        is_aside = "format" in json.loads(self.body).get("text", {})
        if command := not is_aside and self.next_command(results):
            item = {"type": "function_call", "call_id": f"call_{len(results)}", "name": "exec_command"}
            item["arguments"] = json.dumps({"cmd": command})
        response = {"id": f"resp_{len(results)}"}
        self.stream(
            {"type": "response.created", "response": response},
            {"type": "response.output_item.done", "item": item},
            {"type": "response.completed", "response": response},
        )
