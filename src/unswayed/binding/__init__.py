"""From the names, columns and labels of users' tables to the engine's arrays."""
