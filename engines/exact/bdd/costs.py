"""What the work on a diagram costs, in the race's nominal seconds."""

SECONDS_TO_START = 0.03
SECONDS_TO_ORDER_AN_ITEM = 2e-5
# A call into the library, and a node that it makes.
SECONDS_A_STEP = 1e-6
SECONDS_A_NODE = 8e-7
SECONDS_TO_EXPORT_A_NODE = 4e-6
SECONDS_TO_DRAW_A_BIT = 1.5e-8
# With its share of the tables, the cache and the spare capacity.
BYTES_A_NODE = 160
