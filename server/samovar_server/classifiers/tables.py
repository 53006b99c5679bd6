"""The present schema. Change it together with a new file in migrations/versions."""

from sqlalchemy import (
    BigInteger,
    Column,
    ForeignKey,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
)

_Id = BigInteger().with_variant(Integer, "sqlite")  # SQLite generates only INTEGER keys

metadata = MetaData()

classifiers = Table(
    "classifiers",
    metadata,
    Column("name", Text, primary_key=True),
    Column("revision", Text, nullable=False),  # random, and new after every write
)

examples = Table(
    "examples",
    metadata,
    Column("id", _Id, primary_key=True),
    Column("classifier", ForeignKey(classifiers.c.name, ondelete="CASCADE"), nullable=False),
    Column("label", Text, nullable=False),
    Column("digest", LargeBinary, nullable=False),  # SHA-256 of the file that was sent
    Column("image", LargeBinary, nullable=False),  # that file, downsized
    UniqueConstraint("classifier", "label", "digest", name="one_copy"),
    sqlite_autoincrement=True,  # never reuse an id, or a retried DELETE could hit another example
)

# A row for each model that has seen the example, so that unlike replicas can share a database.
embeddings = Table(
    "embeddings",
    metadata,
    Column("example", ForeignKey(examples.c.id, ondelete="CASCADE"), primary_key=True),
    Column("fingerprint", Text, primary_key=True),
    Column("digest", LargeBinary, nullable=False),  # of the file that was embedded
    Column("data", LargeBinary, nullable=False),
)
