command: [python, agent.py]
