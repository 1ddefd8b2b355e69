"""The Ray Serve application: a gateway, replicas that hold the models, and a keeper of archive scans."""
