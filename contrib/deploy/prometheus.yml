# Has Prometheus scrape heapsnap's metrics.
scrape_configs:
  - job_name: heapsnap
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:6060"]
    # The file of heapsnap's --token-file.
    authorization:
      credentials_file: /etc/heapsnap/token
