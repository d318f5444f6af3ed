database:
  url: sqlite://newsletter.db
api:
  token: local
  origin: http://localhost:3000
