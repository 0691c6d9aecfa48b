"""How the service and the model are doing at this site."""
