"""Make three calls with OpenAI's Python client, and print how each went.

Usage: python client.py BASE_URL API_KEY
"""
import sys

import openai

requests = []
client = openai.OpenAI(
    base_url=sys.argv[1], api_key=sys.argv[2],
    http_client=openai.DefaultHttpxClient(event_hooks={"request": [requests.append]}, trust_env=False))

for _ in range(3):
    requests.clear()
    try:
        client.chat.completions.create(model="tiny", max_tokens=1, messages=[{"role": "user", "content": "Hello"}])
        outcome = "served"
    except openai.RateLimitError as error:
        outcome = error.code
    print(f"{outcome} after {len(requests)}")
