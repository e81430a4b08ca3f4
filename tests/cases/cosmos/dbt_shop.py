"""What the two cases share. DuckDB takes one writer at a time, so their tasks form a chain."""

import sys
from datetime import datetime
from pathlib import Path

from cosmos import ExecutionConfig, ProfileConfig, ProjectConfig

PROJECT = Path(__file__).with_name("shop")
SCHEDULE = {"start_date": datetime(2024, 1, 1), "schedule": None}
CONFIG = {
    "project_config": ProjectConfig(PROJECT, install_dbt_deps=False),
    "profile_config": ProfileConfig("shop", "dev", PROJECT / "profiles.yml"),
    "execution_config": ExecutionConfig(dbt_executable_path=Path(sys.executable).with_name("dbt")),
}
