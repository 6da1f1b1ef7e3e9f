"""The passes that make a plan faster. Each takes a normalised plan, and none changes its result."""

from turbine.relational.rewrites.filters import push_down_filters
from turbine.relational.rewrites.join_keys import find_join_keys
from turbine.relational.rewrites.join_order import order_joins, push_down_semi_joins
from turbine.relational.rewrites.top_k import limit_sorts

PASSES = [push_down_filters, find_join_keys, push_down_semi_joins, order_joins, limit_sorts]
