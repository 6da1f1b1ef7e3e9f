"""The passes that make a plan faster. Each takes a normalised plan, and none changes its result."""

from turbine.relational.rewrites.compaction import compact_sparse_rows, delay_text_filters
from turbine.relational.rewrites.constants import fix_types_of_constants
from turbine.relational.rewrites.eager_aggregation import aggregate_before_joins
from turbine.relational.rewrites.filters import push_down_filters
from turbine.relational.rewrites.groups import (
    drop_dependent_keys,
    factor_sums,
    group_to_count_distinct,
    limit_groups,
)
from turbine.relational.rewrites.implications import copy_filters_across_keys, simplify_outer_joins
from turbine.relational.rewrites.join_keys import find_join_keys
from turbine.relational.rewrites.join_order import order_joins
from turbine.relational.rewrites.scans import (
    filter_in_scans,
    limit_scans,
    skip_files,
    skip_row_groups,
)
from turbine.relational.rewrites.semi_joins import push_down_semi_joins, reduce_built_inputs
from turbine.relational.rewrites.top_k import limit_sorts
from turbine.relational.rewrites.top_ranks import limit_windows

PASSES = [
    fix_types_of_constants,
    push_down_filters,
    simplify_outer_joins,
    find_join_keys,
    copy_filters_across_keys,
    order_joins,
    push_down_semi_joins,
    aggregate_before_joins,
    reduce_built_inputs,
    drop_dependent_keys,
    factor_sums,
    group_to_count_distinct,
    limit_sorts,
    limit_windows,
    limit_groups,
    skip_files,
    skip_row_groups,
    filter_in_scans,
    limit_scans,
    delay_text_filters,
    compact_sparse_rows,
]
