"""The same results on one device, four devices and two processes. Linux only.

Independent runs must have the same bits, and one agent across all devices must agree to rounding.

`jax.distributed` listens on every interface, so run this in a network namespace of its own:

    unshare -r -n -u sh -c 'ip link set lo up; hostname localhost
                            python -m experiments.distributed'
"""

import hashlib
import socket
import subprocess
import sys
import tempfile

import jax

from experiments.reporting import check

COORDINATOR = "127.0.0.1:23456"


def digest(devices: int, processes: int, process: int, folder: str) -> str:
    jax.config.update("jax_num_cpu_devices", devices)
    if processes > 1:
        jax.distributed.initialize(
            COORDINATOR, processes, process, coordinator_bind_address=COORDINATOR
        )
    import jsarsa

    agent = jsarsa.Sarsa(
        jsarsa.Table(0.3), jsarsa.EpsilonGreedy(0.1), 0.97, credit=jsarsa.Traces(0.6)
    )
    env, key = jsarsa.envs.CliffWalking(slip=0.1, time_limit=300), jax.random.key(0)
    options = {"episodes": 50, "runs": 37, "checkpoint": f"{folder}/run.npz"}
    jsarsa.train(agent, env, key, **options, callback=lambda result: True, callback_every=1000)
    result = jsarsa.train(agent, env, key, **options)
    data = jsarsa.sweep(agent, env, key, {"q.step_size": [0.1, 0.2, 0.4]}, steps=3000, runs=5)
    if devices * processes > 1:
        from experiments.accelerators import one_agent

        for number, name in enumerate(one_agent.JOBS):
            one_agent.check(name, f"{folder}/{number}")
    arrays = result.returns, result.q_values(), result.evaluate(key, 5), data["returns"].values
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def launch(devices: int, processes: int) -> set[str]:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", __spec__.name, str(devices), str(processes)]
        jobs = [
            subprocess.Popen([*command, str(i), folder], stdout=-1, text=True)
            for i in range(processes)
        ]
        return {job.communicate(timeout=600)[0].split()[-1] for job in jobs}


if __name__ == "__main__" and sys.argv[1:]:
    print(digest(*map(int, sys.argv[1:4]), sys.argv[4]))
elif __name__ == "__main__":
    if any(name.startswith(("eth", "en", "wl")) for _, name in socket.if_nameindex()):
        sys.exit(__doc__)
    alone = launch(1, 1)
    check("4 devices give the same bits", launch(4, 1) == alone)
    check("2 processes give the same bits", launch(1, 2) == alone)
    check("2 processes of 2 devices give the same bits", launch(2, 2) == alone)
