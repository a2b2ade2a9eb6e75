"""A loopback S3 store, as each engine wants it described."""

from dataclasses import dataclass

from pyarrow.fs import S3FileSystem

from support.needs import server_variable

REGION = "us-east-1"


@dataclass(frozen=True)
class Store:
    endpoint: str
    bucket: str
    access_key: str
    secret_key: str

    @classmethod
    def from_variables(cls, prefix):
        return cls(*(server_variable(f"{prefix}_{n}") for n in ("ENDPOINT", "BUCKET", "ACCESS_KEY", "SECRET_KEY")))

    def variables(self):
        return {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": self.access_key,
            "AWS_SECRET_ACCESS_KEY": self.secret_key,
            "AWS_REGION": REGION,
        }

    def iceberg_properties(self):
        return {
            "s3.endpoint": self.endpoint,
            "s3.access-key-id": self.access_key,
            "s3.secret-access-key": self.secret_key,
            "s3.region": REGION,
        }

    def duckdb_secret(self):
        return f"""CREATE OR REPLACE SECRET (TYPE s3, KEY_ID '{self.access_key}', SECRET '{self.secret_key}',
            ENDPOINT '{self.endpoint.removeprefix("http://")}', REGION '{REGION}', URL_STYLE 'path', USE_SSL false)"""

    def filesystem(self):
        return S3FileSystem(
            endpoint_override=self.endpoint, access_key=self.access_key, secret_key=self.secret_key, region=REGION
        )
