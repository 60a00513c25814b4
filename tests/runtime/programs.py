"""Users' programs for the tests to run: `programs.py NAME ARGS...` prints NAME(*ARGS) as JSON."""

import json
import os
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

import psutil

from fedrl.errors import InputError, RunError
from fedrl.runtime.session import session
from fedrl.user_code import modules_reached

MODULES = ("my_file", "my_package")


def new_actor():
    import ray

    @ray.remote(num_cpus=0, max_restarts=1, max_task_retries=-1)
    class Actor:
        def call(self, function):
            return function()

    actor = Actor.remote()
    return lambda function: ray.get(actor.call.remote(function))


def current():
    import ray

    return ray.get_runtime_context().gcs_address


def initialised():
    import ray

    return ray.is_initialized()


def node_directory():
    return Path(import_module("ray._private.worker").global_worker.node.temp_dir)


def refusal(address):
    try:
        with session(address):
            return None
    except InputError as error:
        return str(error)


def failed_start():
    try:
        with session():
            return None
    except RunError as error:
        return str(error)


def inside_actor():
    import numpy  # noqa: F401 (loads BLAS)
    from threadpoolctl import threadpool_info

    return {
        "modules": [import_module(name).NAME for name in MODULES],
        "threads": sorted(
            {int(os.environ["OMP_NUM_THREADS"]), *(p["num_threads"] for p in threadpool_info())}
        ),
    }


def process_state():
    return dict(os.environ), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)


def tour(code):
    """Two sessions in a process that has imported Ray, the second in a thread."""
    import ray

    from fedrl.runtime import cluster, environment

    def second_session():
        with session():
            return os.environ["RAY_AUTH_TOKEN"], new_actor()(lambda: "answer")

    seen = {}
    before = process_state()
    with session(modules=modules_reached(MODULES, code)):
        call = new_actor()
        seen["actor"] = call(inside_actor)
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        sockets = [each for process in family for each in process.net_connections()]
        seen["hosts"] = [end.ip for each in sockets for end in (each.laddr, each.raddr) if end]
        seen["commands"] = [" ".join(process.cmdline()) for process in family]
        seen["pids"] = [call(os.getpid)]
        os.kill(seen["pids"][0], signal.SIGKILL)
        seen["pids"].append(call(os.getpid))
        seen["token"] = os.environ["RAY_AUTH_TOKEN"]
        with environment.exported({"RAY_AUTH_TOKEN": "a guess"}):
            try:
                seen["stranger"] = cluster.joinable(current())
            except InputError as error:
                seen["stranger"] = str(error)
        seen["nested"] = [refusal(address) for address in (None, current().replace("127.0.0.1", "localhost"))]
        seen["conflict"] = refusal("127.0.0.1:1")
        seen["in_actor"] = call(lambda: [refusal(None), initialised()])
        task = ray.remote(lambda: os.environ["COLOUR"]).options(runtime_env={"env_vars": {"COLOUR": "red"}})
        seen["runtime_env"] = ray.get(task.remote())
        seen["raylet_errors"] = (node_directory() / "session_latest" / "logs" / "raylet.err").read_text()
    with ThreadPoolExecutor() as pool:
        seen["second_token"], seen["second"] = pool.submit(second_session).result()
    seen["restored"] = process_state() == before and not initialised()
    seen["children"] = len(psutil.Process().children())
    return seen


def recorder_control():
    """Reach the replaced look-ups as stock Ray does, and a listener of our own."""
    from ray._common.usage import usage_lib
    from ray._private import ray_constants, services

    for look_up in (usage_lib.get_cloud_from_metadata_requests, services.node_ip_address_from_perspective):
        assert look_up.__module__ == "sitecustomize"
    usage_lib.get_cluster_config_to_report(str(Path.home() / "ray_bootstrap_config.yaml"))
    ray_constants.ENABLE_RAY_CLUSTER = True
    services.get_node_ip_address()
    with socket.create_server(("127.0.0.1", 0)) as server:
        socket.create_connection(server.getsockname()).close()


def wait(ending="return"):
    """Say where Ray is, and stay until a line comes in."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    before = process_state()
    try:
        with session():
            call = new_actor()
            print(json.dumps([current(), str(node_directory()), call(os.getpid)]), flush=True)
            sys.stdin.readline()
            if ending == "raise":
                raise LookupError
            call(os.getpid)
    except (KeyboardInterrupt, LookupError) as error:
        return [type(error).__name__, process_state() == before]
    return ["returned", process_state() == before]


def own_handlers(thread):
    """Signal the whole process group, as a terminal does; on the main thread also inside `ray.init`."""
    received = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, frame: received.append(number))

    def signal_group():
        os.killpg(0, signal.SIGINT)
        os.killpg(0, signal.SIGTERM)

    def actor_survives():
        with session():
            call = new_actor()
            pid = call(os.getpid)
            signal_group()
            return call(os.getpid) == pid

    if thread == "main":
        import_module("ray._private.worker")._post_init_hooks.append(signal_group)
        survived = actor_survives()
    else:
        with ThreadPoolExecutor() as pool:
            survived = pool.submit(actor_survives).result()
    return {"same_actor": survived, "received": sorted(received)}


def join(address, code):
    before = process_state()
    with session(address, modules_reached(MODULES, code)):
        seen = {"address": current(), "actor": new_actor()(inside_actor)}
    return seen | {"restored": process_state() == before and not initialised()}


def own_ray(address):
    """An embedded session, then the user's own connection with a session inside it."""
    import ray

    with session():
        embedded = current()
    ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # stay on loopback
    ray.init(address, logging_level="ERROR")
    with session():
        used = current()
    return {"embedded": embedded, "used": used, "still_running": initialised()}


def capacity(address):
    import ray
    from ray.util.placement_group import placement_group

    from fedrl.runtime import resources

    with session(address):
        total = resources.total_cpus()
        ray.get(placement_group([{"CPU": 1}]).ready())
        while resources.free_cpus() == total:
            pass
        refusals = []
        for bundles in ([{"CPU": total}], [{"CPU": total}, {"CPU": 0.5}], [{"unicorn": 1}]):
            try:
                refusals.append(resources.require(bundles))
            except InputError as error:
                refusals.append(str(error))
        return {"held": total - resources.free_cpus(), "refusals": refusals}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
