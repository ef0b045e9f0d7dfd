import pytest

from tests.services.prometheus import need
from tests.services.spark import cluster

# The quick compiler alone starts soonest, and leaves the cores to the code under test.
JAVA = "-XX:+UseSerialGC -XX:TieredStopAtLevel=1"


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    need("java")
    options = {
        "spark.driver.extraJavaOptions": JAVA,
        "spark.executor.extraJavaOptions": JAVA,
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "America/Denver",
        "spark.network.timeout": "600s",
    }
    with cluster(tmp_path_factory.mktemp("spark"), 2, 1, options) as session:
        yield session
