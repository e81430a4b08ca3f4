from chaos import run_chaos


def test_random_faults_under_load_break_no_promise(tmp_path):
    chaos, tasks = run_chaos(tmp_path, 30, 5, seed=1, tasks_per_second=12, faults_per_minute=30)
    assert chaos.faults.total() > 0 and tasks > 0
