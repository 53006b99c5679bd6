# Samovar on a Ray cluster: `serve run deploy/ray-serve.yaml`. See docs/guides/production.md.
# Set SAMOVAR_DATABASE, and SAMOVAR_API_KEY if you use one, in every node's environment.

http_options:
  host: 127.0.0.1 # 0.0.0.0 behind a load balancer
  port: 8000

applications:
  - name: samovar
    import_path: samovar_server.cluster:app
    args: # any option of `samovar serve`
      model: default
      threads: 2 # the same as num_cpus
    deployments:
      - name: Samovar
        ray_actor_options:
          num_cpus: 2
          num_gpus: 0 # stays on the CPU; 0.25 and `device: cuda` in args put four on a GPU
        max_ongoing_requests: 16
        max_queued_requests: 128 # at each proxy; more get a 503
        autoscaling_config:
          min_replicas: 1
          max_replicas: 8
          target_ongoing_requests: 4
