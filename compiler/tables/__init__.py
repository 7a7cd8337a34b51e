"""A model as small tables of log weights, the orders in which to eliminate them, and their mini-buckets."""
