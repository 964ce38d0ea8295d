# In your ADK project (runtime 2 or later), on the machine where agent-steps runs.
adk dev --otlp --port-otlp 4318
