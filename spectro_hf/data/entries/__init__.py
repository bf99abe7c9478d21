"""The table that every source becomes, and finding each row's file and columns."""
