"""Running cohort work on a Dask cluster."""

import logging
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from importlib.metadata import version
from importlib.util import find_spec

from foredose.core.batch import CLUSTER_THREADS
from foredose.core.errors import ForedoseError, missing_extra

_WAIT_S = 10


@contextmanager
def cluster(scheduler: str | None) -> Iterator[None]:
    """Inside, the verbs send their work to this scheduler's workers. With None, it stays on this machine."""
    if scheduler is None:
        yield
        return
    if find_spec("distributed") is None:
        raise missing_extra("A scheduler", "cluster")
    from distributed import Client, KilledWorker, WorkerStartTimeoutError
    from distributed.comm import CommClosedError

    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = Client(scheduler, timeout=_WAIT_S)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        raise ForedoseError(
            f"No Dask scheduler answers at {scheduler} ({error}). Check the address, as in tcp://HOST:8786."
        ) from None
    token = CLUSTER_THREADS.set(0)
    try:
        client.wait_for_workers(1, timeout=_WAIT_S)
        for worker, theirs in client.run(version, "foredose", on_error="return").items():
            if theirs != version("foredose"):
                raise ForedoseError(f"The worker {worker} lacks foredose {version('foredose')}. Install that there.")
        CLUSTER_THREADS.set(max(1, sum(client.nthreads().values())))
        yield
    except WorkerStartTimeoutError:
        raise ForedoseError(f"The scheduler {scheduler} has no worker. Start one with `dask worker`.") from None
    except (KilledWorker, CancelledError, CommClosedError) as error:
        raise ForedoseError(
            f"The cluster at {scheduler} lost its scheduler, or one worker after another ({type(error).__name__}). "
            "Nothing stored is harmed: check its logs and memory, and run again."
        ) from None
    finally:
        CLUSTER_THREADS.reset(token)
        client.close()
