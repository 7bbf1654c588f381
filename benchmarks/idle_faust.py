"""The baseline of `process`: a Faust agent that does nothing. Prints the CPU seconds that COUNT records took.

python -m benchmarks.idle_faust BROKER TOPIC COUNT
"""

import asyncio
import os
import sys
import time

import faust


async def main(broker, topic, count):
    app = faust.App(
        topic,
        broker=f"kafka://{broker}",
        loop=asyncio.get_running_loop(),
        web_enabled=False,
        topic_allow_declare=False,
        topic_disable_leader=True,
    )

    @app.agent(app.topic(topic, value_serializer="raw"))
    async def idle(stream):
        seen = started = 0
        async for _ in stream:
            started = started or time.process_time()
            if (seen := seen + 1) == int(count):
                print(f"cpu={time.process_time() - started}", flush=True)
                os._exit(0)

    await app.start()
    await app.wait_until_stopped()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
