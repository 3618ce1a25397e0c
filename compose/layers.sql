-- The gateway and the projectors own one database, and are not superusers.
\getenv password LAYERS_PASSWORD
CREATE ROLE layers LOGIN PASSWORD :'password';
CREATE DATABASE layers OWNER layers;
