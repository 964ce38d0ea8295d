# In your ADK project (runtime 2 or later), with agent-steps on the same machine at http://127.0.0.1:4318.
# For another port, use --port-otlp N.
adk dev --otlp
