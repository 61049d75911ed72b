"""Harbor tasks, as their authors write them. Each is its files, by path."""

from forge import HOST

LIMITS = "[agent]\ntimeout_sec = 900\n[verifier]\ntimeout_sec = 900\n[environment]\nbuild_timeout_sec = 900\n"
APT = "RUN apt-get update && apt-get install -y --no-install-recommends"
# setuptools has a .pth file, and so needs an approval.
TEST_TOOLS = "pip download --quiet --no-deps --dest /tmp/tools iniconfig==2.1.0 setuptools==80.9.0"


def script(text):
    return f"#!/bin/bash\nset -e\n{text}\n"


def checks(text):
    return script(f"echo 0 >/logs/verifier/reward.txt\n{text}\necho 1 >/logs/verifier/reward.txt")


def task(solution, tests, dockerfile=None, settings=LIMITS):
    files = {"task.toml": settings, "instruction.md": "Do it.\n"}
    files |= {"solution/solve.sh": script(solution), "tests/test.sh": checks(tests)}
    return files | ({"environment/Dockerfile": dockerfile} if dockerfile else {})


def quick(site):
    """On an image that has only Python and busybox."""
    steps = """
        [[steps]]
        name = "online"
        [[steps]]
        name = "offline"
        agent = { network_mode = "no-network" }
        verifier = { environment_mode = "separate" }
    """
    web = "services: {web: {image: base, command: 'httpd -f -p 8080 -h /pages', volumes: ['./pages:/pages:ro']}}"
    return {
        "pip": task(
            "pip install --quiet idna==3.10",
            f"{TEST_TOOLS}\npython3 -c 'import idna, six'",
            "FROM base\nRUN pip install --quiet six==1.17.0\n",
        ),
        "steps": {
            "task.toml": f'{LIMITS}docker_image = "base"\n{steps}',
            "environment/docker-compose.yaml": web,
            "environment/pages/index.html": "the page\n",
            "steps/online/instruction.md": "Install the tool.\n",
            "steps/online/solution/solve.sh": script(f"wget -qO- {site}/install.sh | sh"),
            "steps/online/tests/test.sh": checks(f"{TEST_TOOLS}\ngrep 'the tool' /tmp/tool"),
            "steps/offline/instruction.md": "Copy the page.\n",
            "steps/offline/solution/solve.sh": script(
                f"wget -qO- {site}/tool || wget -Y off -qO /logs/artifacts/page http://web:8080/"
            ),
            "steps/offline/tests/test.sh": checks(f"wget -qO- {site}/expected | cmp - /logs/artifacts/page"),
        },
    }


def on_debian(site):
    return {
        "apt": task(
            "apt-get update && apt-get install -y tree\necho '[7]' | jq '.[0]' >/answer",
            "tree --version\ngrep 7 /answer",
            f"FROM debian-12\n{APT} jq\n",
        ),
        "git": task(f"git clone https://{HOST}/o/app /app", "grep pinned /app/state", f"FROM debian-12\n{APT} git\n"),
        "installer": task(
            f"curl -fsSL {site}/install.sh | sh", "grep 'the tool' /tmp/tool", f"FROM debian-12\n{APT} curl\n"
        ),
    }


def unpinnable(site):
    settings = f'{LIMITS}docker_image = "base"\n'
    return {"unstable": task(f"wget -qO /tmp/got {site}/random", "test -s /tmp/got", settings=settings)}
