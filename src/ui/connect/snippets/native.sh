# Any language: post a span when it starts, and again when it ends.
turn="turn-$$-$(date +%s)"
send() {
  curl -sS http://127.0.0.1:4318/api/v1/spans -H 'Content-Type: application/json' \
    -H "Authorization: Bearer $AGENT_STEPS_INGEST_TOKEN" -d "{\"spans\": [{\"turn_id\": \"$turn\", $1}]}"
  echo
}

send '"id": "a", "kind": "handler", "name": "onMessage", "status": "running",
      "project": "my-agent", "conversation_id": "chat-1", "input": "Where is order 123?"'
send '"id": "b", "parent_id": "a", "kind": "tool", "name": "lookup_order", "status": "running",
      "input": {"order_id": "123"}'
sleep 2 # After 5 s without an update or a heartbeat, running spans show as stale.
send '"id": "b", "status": "ok", "output": {"status": "shipped"}'
send '"id": "a", "status": "ok", "output": "Order 123 has shipped."'
