"""The server. It translates HTTP into calls of `services`, and their results into JSON or pages."""
