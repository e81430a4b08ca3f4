"""With this folder on PYTHONPATH, a process's clock is off by CLOCK_ERROR_DAYS."""

import os
import time

import time_machine

time_machine.travel(time.time() + 86400 * float(os.environ["CLOCK_ERROR_DAYS"])).start()
