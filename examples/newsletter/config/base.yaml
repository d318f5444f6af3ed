application:
  host: 127.0.0.1
  port: 8000
log:
  level: info
database:
  max_connections: 5
mail:
  url: http://127.0.0.1:8025/send
  sender: news@example.com
  timeout_ms: 10000
purge:
  schedule: "0 3 * * *"
  after_days: 7
