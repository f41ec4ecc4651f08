-- Where each parcel is now, in one vocabulary. It needs no function:
-- hookwell.latest holds the newest event of each.
CREATE VIEW parcels AS
SELECT key AS tracking_code,
       coalesce(payload #>> '{result,carrier}', queue) AS carrier,
       coalesce(payload #>> '{result,status}',
                CASE payload ->> 'code'
                    WHEN 'LABEL' THEN 'pre_transit'
                    WHEN 'HUB' THEN 'in_transit'
                    WHEN 'VAN' THEN 'out_for_delivery'
                    WHEN 'DELIVERED' THEN 'delivered'
                    ELSE 'unknown'
                END) AS status,
       to_timestamp(version) AS updated_at
FROM hookwell.latest
WHERE queue IN ('easypost', 'courier');
