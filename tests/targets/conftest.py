"""Keeps the cloud libraries from this machine's own credentials, and from metadata servers."""

import os

for name in [*os.environ]:
    if name.startswith(("AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_")):
        del os.environ[name]
for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG", "CLOUDSDK_CONFIG"):
    os.environ[name] = os.devnull
os.environ.update(AWS_EC2_METADATA_DISABLED="true", NO_GCE_CHECK="true")
