# Runs your program, and shows its model and tool calls here.
agent-steps run --url http://127.0.0.1:4318 -- python3 agent.py

# Add --step to pause before every tool call.
# For a program that you cannot wrap, set its base URL instead:
#   OPENAI_BASE_URL=http://127.0.0.1:4318/proxy/openai
#   ANTHROPIC_BASE_URL=http://127.0.0.1:4318/proxy/anthropic
#   GOOGLE_GEMINI_BASE_URL=http://127.0.0.1:4318/proxy/gemini
