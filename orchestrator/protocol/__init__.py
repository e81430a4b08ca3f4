"""The messages that pass between the processes of a cluster, and the encoding of XCom values.

A supervisor sends the process that it has started one job (`jobs.py`). The process then sends
questions (`questions.py`), each of which is answered, and notices (`notices.py`), which are not.
Its last notice is the job's result. XCom values travel as the text that `xcom_codec.py` makes, and
conf and asset extras as JSON text.
"""
