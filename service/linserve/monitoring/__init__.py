"""What observes the serving: Prometheus's figures, and the prediction log's writer."""
