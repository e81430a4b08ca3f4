"""The fork server, which imports the slow things once and forks a process for each job."""
