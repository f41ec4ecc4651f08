# From the top of the repository:
#   docker build -f docker/Dockerfile --target nginx   -t hookwell-nginx .
#   docker build -f docker/Dockerfile --target drainer -t hookwell .

ARG BASE=debian:13-slim

FROM ${BASE} AS source
WORKDIR /src
COPY mk/packages.sh mk/
RUN mk/packages.sh build
COPY . .

FROM source AS build-drainer
RUN make -j"$(nproc)" install-drainer PREFIX=/usr DESTDIR=/out \
    && strip /out/usr/bin/hookwell \
    && docker/libraries.sh /out/usr/bin/hookwell > /libraries

FROM source AS build-nginx
ARG NGINX_VERSION=1.30.4
ARG NGINX_URL=https://nginx.org/download/nginx-${NGINX_VERSION}.tar.gz
ADD ${NGINX_URL} /nginx.tar.gz
WORKDIR /nginx
RUN tar -xzf /nginx.tar.gz --strip-components=1 \
    && ./configure --prefix=/usr/lib/nginx --sbin-path=/usr/sbin/nginx \
        --conf-path=/etc/nginx/nginx.conf --pid-path=/tmp/nginx.pid \
        --error-log-path=stderr --http-log-path=/dev/stdout \
        --http-client-body-temp-path=/tmp/body \
        --http-proxy-temp-path=/tmp/proxy \
        --without-http_fastcgi_module --without-http_scgi_module \
        --without-http_uwsgi_module --with-compat --with-http_ssl_module \
        --with-http_v2_module --with-http_realip_module \
        --with-cc-opt="-O2 -fPIC -fstack-protector-strong -D_FORTIFY_SOURCE=2" \
        --with-ld-opt="-Wl,-z,relro,-z,now" --add-dynamic-module=/src \
    && make -j"$(nproc)" \
    && strip objs/nginx objs/*.so \
    && /src/docker/libraries.sh objs/nginx objs/*.so > /libraries

FROM ${BASE} AS runtime
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates curl tzdata \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --no-create-home --shell /usr/sbin/nologin hookwell

FROM runtime AS nginx
COPY --from=build-nginx /libraries /tmp/
RUN apt-get update \
    && xargs -a /tmp/libraries apt-get install -y --no-install-recommends \
    && rm -rf /var/lib/apt/lists/* /tmp/libraries
COPY --from=build-nginx /nginx/objs/nginx /usr/sbin/
COPY --from=build-nginx /nginx/objs/*.so /usr/lib/nginx/modules/
COPY docker/nginx.conf /etc/nginx/
USER 10001
EXPOSE 8080
# Lets requests that wait for Redis finish.
STOPSIGNAL SIGQUIT
HEALTHCHECK --interval=10s CMD ["curl", "-fsS", "http://127.0.0.1:8081/"]
CMD ["nginx", "-g", "daemon off;"]

FROM runtime AS drainer
COPY --from=build-drainer /libraries /tmp/
RUN apt-get update \
    && xargs -a /tmp/libraries apt-get install -y --no-install-recommends \
    && rm -rf /var/lib/apt/lists/* /tmp/libraries
COPY --from=build-drainer /out/usr/bin/hookwell /usr/bin/
USER 10001
EXPOSE 9464
HEALTHCHECK --interval=10s CMD ["curl", "-fsS", "http://127.0.0.1:9464/healthz"]
ENTRYPOINT ["hookwell"]
CMD ["drain", "--listen", "0.0.0.0:9464"]
