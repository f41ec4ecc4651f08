# export STRIPE_SECRET=whsec_... POSTGRES_PASSWORD=...
# docker compose -f docker/compose.yaml up --scale drainer=3

name: hookwell

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  nginx:
    <<: *confined
    build: {context: .., dockerfile: docker/Dockerfile, target: nginx}
    ports: ["${PORT:-8080}:8080"]
    environment:
      STRIPE_SECRET: ${STRIPE_SECRET:?set it to the endpoint's signing secret}
    volumes: ["./nginx.conf:/etc/nginx/nginx.conf:ro"]
    tmpfs: [/tmp]
    depends_on:
      redis: {condition: service_healthy}

  drainer:
    <<: *confined
    build: {context: .., dockerfile: docker/Dockerfile, target: drainer}
    command: drain -c /etc/hookwell/hookwell.conf --listen 0.0.0.0:9464
    environment:
      REDIS_URL: redis://redis:6379
      DATABASE_URL: postgresql://hookwell@postgres/hookwell
      PGPASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes: ["../conf/hookwell.conf:/etc/hookwell/hookwell.conf:ro"]
    # Longer than `timeout`, so that the batch in hand can finish.
    stop_grace_period: 30s
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_healthy}

  # Without a password, so its port is not published.
  redis:
    image: redis:8
    restart: unless-stopped
    command: redis-server /etc/redis.conf --dir /data --protected-mode no
    volumes: ["../conf/redis.conf:/etc/redis.conf:ro", "redis:/data"]
    healthcheck:
      test: redis-cli ping | grep -q PONG
      interval: 5s
      start_period: 1m

  postgres:
    image: postgres:18
    restart: unless-stopped
    environment:
      POSTGRES_USER: hookwell
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose one}
    volumes: ["postgres:/var/lib/postgresql"]
    healthcheck:
      # Over TCP: the server that sets the database up has only a socket.
      test: pg_isready -h 127.0.0.1 -U hookwell
      interval: 5s
      start_period: 1m

volumes:
  redis:
  postgres:
