"""The cluster's workers, pools and health."""
