"""Classifiers, their examples, and the examples' embeddings."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    key = sa.BigInteger().with_variant(sa.Integer, "sqlite")
    op.create_table(
        "classifiers",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("revision", sa.Text, nullable=False),
    )
    op.create_table(
        "examples",
        sa.Column("id", key, primary_key=True),
        sa.Column("classifier", sa.Text, nullable=False),
        sa.Column("label", sa.Text, nullable=False),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("image", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["classifier"], ["classifiers.name"], ondelete="CASCADE"),
        sa.UniqueConstraint("classifier", "label", "digest", name="one_copy"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "embeddings",
        sa.Column("example", key, primary_key=True),
        sa.Column("fingerprint", sa.Text, primary_key=True),
        sa.Column("digest", sa.LargeBinary, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.ForeignKeyConstraint(["example"], ["examples.id"], ondelete="CASCADE"),
    )
