def test_a_date_branch_follows_the_side_that_fits_the_date(run_file):
    tasks, _ = run_file("date_branch_tasks", airflow=2)
    assert {task["return_value"] for task in tasks.values() if "return_value" in task} == {
        "on_the_bound_yes",
        "too_early_no",
        "over_midnight_yes",
        "past_no",
        "tuesday_yes",
        "sunday_no",
    }
    assert (tasks["past_yes"]["state"], tasks["past_no"]["state"]) == ("skipped", "success")
