"""Alembic's entry point. It only writes SQL, which thinkwire runs in a transaction of its own."""

from alembic import context

context.configure(
    dialect_name=context.get_x_argument(as_dictionary=True)["dialect"],
    literal_binds=True,
    transactional_ddl=False,
)
context.run_migrations()
