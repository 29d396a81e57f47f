"""Qt parts that know nothing of layers: controls, dialogs, and running a job."""
