"""The ways to extend Airflow that work here: triggers, notifiers, plugins and policies."""
