# Has Parca scrape heapsnap's profiles. Add it to your parca.yaml.
scrape_configs:
  - job_name: heapsnap
    scrape_interval: 10s
    static_configs:
      - targets: ["127.0.0.1:6060"]
    # The file of heapsnap's --token-file.
    authorization:
      credentials_file: /etc/heapsnap/token
    profiling_config:
      pprof_config:
        memory:
          enabled: true
          path: /debug/pprof/allocs
        process_cpu:
          enabled: true
          path: /debug/pprof/profile
          delta: true
        # Each scrape of this one pauses the process.
        goroutine:
          enabled: false
        # heapsnap has neither of these.
        block:
          enabled: false
        mutex:
          enabled: false
