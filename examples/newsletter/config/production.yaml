# The deployment sets DATABASE_URL, APP_API__TOKEN and APP_MAIL__URL.
application:
  host: 0.0.0.0
api:
  origin: https://news.example.com
