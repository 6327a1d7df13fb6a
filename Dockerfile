# UNTESTED: this image has never been built, as no container engine was at hand.
#
# It holds fanfold and no project. Mount one at /project, or build on it:
#   FROM fanfold
#   COPY . /project
FROM python:3.12-slim AS build
COPY pyproject.toml README.md LICENSE /source/
COPY src /source/src
RUN python -m venv /opt/fanfold && /opt/fanfold/bin/pip install --no-cache-dir "/source[cluster,otel]"

FROM python:3.12-slim
COPY --from=build /opt/fanfold /opt/fanfold
RUN useradd --create-home --uid 1000 fanfold \
    && install -d -o fanfold /project /home/fanfold/.cache
ENV PATH=/opt/fanfold/bin:$PATH PYTHONUNBUFFERED=1
USER fanfold
WORKDIR /project
EXPOSE 8000
ENTRYPOINT ["fanfold"]
CMD ["serve", "/project", "--host", "0.0.0.0"]
