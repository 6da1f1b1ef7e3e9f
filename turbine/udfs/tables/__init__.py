"""Table functions, which give any number of rows for each row that they are called on."""
