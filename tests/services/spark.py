"""A real Spark cluster on loopback, whose executors are processes of their own."""

import contextlib
import os
import sys
from pathlib import Path
from unittest import mock

import psutil
from pyspark import SparkContext
from pyspark.sql import SparkSession

ROOT = Path(__file__).parents[2]


@contextlib.contextmanager
def cluster(folder, executors, cores, options):
    """A session. All that it writes is in `folder`, and its processes end with it."""
    Path(folder, "spark").mkdir()
    home = Path(sys.modules["pyspark"].__file__).parent
    for name in ("bin", "jars", "python"):  # workers write beside these
        Path(folder, "spark", name).symlink_to(home / name)
    Path(folder, "spark", "RELEASE").touch()
    environment = {
        "SPARK_HOME": f"{folder}/spark",
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "SPARK_SCALA_VERSION": "2.13",
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")])),
    }
    settings = {
        "spark.master": f"local-cluster[{executors},{cores},1024]",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.master.rest.enabled": "false",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.warehouse.dir": f"{folder}/warehouse",
    }
    with mock.patch.dict(os.environ, environment):
        session = SparkSession.builder.config(map=settings | options).getOrCreate()
    driver = psutil.Process(SparkContext._gateway.proc.pid)
    with contextlib.ExitStack() as stack:
        stack.callback(_end, driver)
        stack.callback(session.stop)
        yield session


def _end(driver):
    """PySpark leaves its Java process until Python exits."""
    for process in [*driver.children(recursive=True), driver]:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    SparkContext._gateway = SparkContext._jvm = None
