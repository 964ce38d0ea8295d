"""An agent of the OpenAI Agents SDK. Switches add guardrails, a handoff, or another agent as a tool."""

import asyncio

import shop

from agents import (
    Agent,
    GuardrailFunctionOutput,
    Runner,
    SQLiteSession,
    function_tool,
    input_guardrail,
    output_guardrail,
    set_trace_processors,
)

options = shop.options("--guardrails", "--handoff", "--agent-as-tool")
# The SDK would otherwise upload its own traces to OpenAI.
set_trace_processors([])
if options.trace:
    import telemetry
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    telemetry.instrument(OpenAIAgentsInstrumentor(), options.trace)

lookup, refund = function_tool(shop.lookup_order), function_tool(shop.refund_order)
support = Agent(name="support", model=options.model, instructions=shop.INSTRUCTIONS, tools=[lookup, refund])
billing = Agent(name="billing", model=options.model, instructions="You handle refunds.", tools=[refund])
guard = Agent(name="guard", model=options.model, instructions="Say whether this message is on topic.")
judge = Agent(name="judge", model=options.model, instructions="Say whether this answer is polite.")


async def verdict(agent, text):
    said = (await Runner.run(agent, text)).final_output
    return GuardrailFunctionOutput(output_info=said, tripwire_triggered=said != "Yes.")


@input_guardrail
async def on_topic(context, agent, message):
    return await verdict(guard, message)


@output_guardrail
async def polite(context, agent, answer):
    return await verdict(judge, answer)


if options.guardrails:
    support = support.clone(input_guardrails=[on_topic], output_guardrails=[polite])
if options.handoff:
    support = support.clone(tools=[lookup], handoffs=[billing])
if options.agent_as_tool:
    support = support.clone(tools=[lookup, billing.as_tool("ask_billing", "Ask the billing team.")])


async def answer(question, session):
    if not options.stream:
        return (await Runner.run(support, question, session=session)).final_output
    result = Runner.run_streamed(support, question, session=session)
    async for _ in result.stream_events():
        pass
    return result.final_output


async def main():
    session = SQLiteSession("chat-1")
    for question in shop.questions():
        print(await answer(question, session))


asyncio.run(main())
